.PHONY: command install install-jar tarball dist

PREFIX ?= /usr/local

command:
	$(CARGO_RELEASE)

# Not every shell expands the tilde of PREFIX=~/folder.
install: command ## Install the library, headers and command under PREFIX
	prefix="$(PREFIX)"; packaging/install $(VERSION) target/release "$(DESTDIR)$${prefix/#\~/$$HOME}"

install-jar: jni ## Install the Java wrapper in Maven's local repository
	$(MVN) install -Dmaven.test.skip --projects wrapper --also-make

dist: tarball
tarball: command
	packaging/tarball $(VERSION) $(RELEASE_OPTIONS)
