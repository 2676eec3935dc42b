# Builds against the Weft that pkg-config finds: PKG_CONFIG_PATH=PREFIX/lib/pkgconfig make
CFLAGS ?= -O2 -Wall -Wextra
WEFT_CFLAGS = $(shell pkg-config --cflags weft) -I$(shell pkg-config --variable=includedir weft)/weft
WEFT_LIBS = $(shell pkg-config --libs weft)

mca_coll_chain.so: coll_chain.c
	$(CC) $(CFLAGS) $(WEFT_CFLAGS) -fPIC -fvisibility=hidden -shared -o $@ $< $(WEFT_LIBS)
