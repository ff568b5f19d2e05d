# `make soak-address` and `make soak-thread` run the short forms of the hosts in ffi-tests under a sanitizer, with the
# library instrumented too. HOSTS="model net" picks some.
.PHONY: soak-address soak-thread

soak: soak-address soak-thread
soak-address soak-thread: soak-%:
	tests/sanitizers/run $* $(or $(HOSTS),$(FFI_HOSTS))
