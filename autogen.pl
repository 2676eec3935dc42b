#!/usr/bin/env perl
# Generates configure from a clone. A release tarball already holds it.
use strict;
use warnings;
use File::Basename qw(dirname);

my %package_of = (
    autoreconf   => [ 'autoconf',   'autoconf' ],
    automake     => [ 'automake',   'automake' ],
    'pkg-config' => [ 'pkg-config', 'pkgconf-pkg-config' ],
);

for my $tool ( sort keys %package_of ) {
    next if grep { -x "$_/$tool" } split /:/, $ENV{PATH};
    my ( $debian, $fedora ) = @{ $package_of{$tool} };
    die "autogen.pl: $tool is missing. Install $debian (Debian) or $fedora (Fedora).\n";
}

chdir dirname($0) or die "autogen.pl: cannot enter the source directory: $!\n";
exec 'autoreconf', '--install' or die "autogen.pl: cannot run autoreconf: $!\n";
