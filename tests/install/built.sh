#!/bin/bash
# Runs a shuffle through the tarball, through `make install`, and through the jar as Maven installs it.
. tests/install/common.sh
version=${1:?usage: built.sh VERSION}

tar --extract --file "dist/cutdeck-$version-linux-$(uname -m).tar.gz" --directory "$work"
prefix=$work/moved
mv "$work"/cutdeck-* "$prefix"
tools/checks/library.sh "$prefix/lib/libcutdeck.so"
newest=$(objdump -T "$prefix/lib/libcutdeck.so" "$prefix/bin/cutdeck" | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1)
[ "$(printf '%s\n' "$newest" GLIBC_2.17 | sort -V | tail -n 1)" = GLIBC_2.17 ] || { echo "the tarball needs $newest" >&2; exit 1; }
check_prefix "$prefix"

make --silent --no-print-directory install DESTDIR="$work" PREFIX="/a prefix"
mv "$work/a prefix" "$work/installed"
check_prefix "$work/installed"

# A repository of its own keeps the jar out of the user's.
. tools/cache.sh
export MAVEN_OPTS="${MAVEN_OPTS:-} -Dmaven.repo.local=$cache/maven-install-check"
rm -rf "$cache/maven-install-check/org/cutdeck"
make --silent --no-print-directory install-jar
cp -r examples/java "$work"
mvn --batch-mode --quiet --file "$work/java/pom.xml" compile
counts "a Maven project" java -cp "$work/java/target/classes:$cache/maven-install-check/org/cutdeck/cutdeck/$version/cutdeck-$version.jar" Hello

check_lean --locked -p cutdeck --no-default-features
