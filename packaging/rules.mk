.PHONY: command install install-jar tarball dist release lint-packages $(addprefix tarball-,$(ALL_ARCHS)) $(addprefix command-,$(ALL_ARCHS))

PREFIX ?= /usr/local

command:
	$(CARGO_RELEASE)

# Not every shell expands the tilde of PREFIX=~/folder.
install: command ## Install the library, headers and command under PREFIX
	prefix="$(PREFIX)"; packaging/install $(VERSION) target/release "$(DESTDIR)$${prefix/#\~/$$HOME}"

install-jar: jni ## Install the Java wrapper in Maven's local repository
	$(MVN) install -Dmaven.test.skip --projects wrapper --also-make

dist: ## Build the jars and the tarballs in dist/, for x86-64 and AArch64 or for ARCHS
	@$(MAKE) jars tarball ARCHS='$(if $(filter command line,$(origin ARCHS)),$(ARCHS),$(ALL_ARCHS))'

release: ## Build every package from the last commit, with checksums, in dist/release
	packaging/release '$(ALL_ARCHS)'

tarball: $(addprefix tarball-,$(ARCHS))
$(addprefix tarball-,$(ALL_ARCHS)): tarball-%: command-% $(LICENSES)
	$(call for_arch,$*) packaging/tarball $(VERSION) $* $(call release_dir,$*) $(RELEASE_OPTIONS)

command-$(HOST_ARCH): command
target/release/libcutdeck.a: library ;

CROSS_ARCHS := $(filter-out $(HOST_ARCH),$(ALL_ARCHS))
$(addprefix command-,$(CROSS_ARCHS)): command-%:
	$(call for_arch,$*) $(CARGO_RELEASE)
$(foreach arch,$(CROSS_ARCHS),$(call release_dir,$(arch))/libcutdeck.a): target/%-unknown-linux-gnu/release/libcutdeck.a: command-% ;

$(LICENSES): Cargo.lock packaging/licenses.py
	python3 packaging/licenses.py $(@D) "$$(tools/venv zig)"

lint: lint-packages
lint-packages:
	"$$(tools/conda-package cargo-deny)/bin/cargo-deny" --locked check licenses
	"$$(tools/conda-package actionlint)/bin/actionlint"
