# Each folder here holds what one version promised. docs/testing.md has the rule.
.PHONY: pins test-pinned

PINS := tests/pinned/$(basename $(VERSION))
PINNED_HOSTS := $(patsubst tests/%/host.c,target/%/host,$(wildcard tests/pinned/*/host.c))

# Adds what this version's folder lacks. AFRESH=1 replaces all of it but the host, and is only for an unreleased version.
pins: ## Pin this version's header and stored formats in tests/pinned
	$(if $(AFRESH),rm -rf $(PINS)/cutdeck.h $(PINS)/outputs)
	mkdir -p $(PINS)
	[ -e $(PINS)/cutdeck.h ] || cp include/cutdeck.h $(PINS)
	CUTDECK_PIN_IN=$(PINS) $(CARGO_TEST) --test pinned

target/pinned/%/host: tests/pinned/%/host.c tests/pinned/%/cutdeck.h
	@mkdir -p $(@D)
	sed -nE '/^struct cutdeck_api \{/,/^\};/s/^[^(]*\(\*([a-z0-9_]+)\)\(.*/SLOT(\1)/p' $(<D)/cutdeck.h >$(@D)/slots.h
	grep -q 'SLOT(version)' $(@D)/slots.h
	$(CC) -std=c99 $(CFLAGS) $(WARNINGS) -I$(@D) $< -o $@ -ldl

with-release-build: test-pinned
test-pinned: library $(PINNED_HOSTS)
	python3 tests/pinned/abi.py $(LIBRARY)
	for host in $(PINNED_HOSTS); do $$host $(LIBRARY); done
