# Other processors and systems, as far as an x86-64 Linux machine can show them. AArch64 runs under QEMU.
.PHONY: test-arm soak-arm soak-arm-rust soak-arm-hosts soak-arm-java soak-portable soak-macos

# The tests use newer functions of glibc than the library does.
ON_ARM := env CUTDECK_GLIBC=2.34 QEMU_LD_PREFIX=/usr/aarch64-linux-gnu \
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=qemu-aarch64-static $(call for_arch,aarch64)
ARM_PINS := $(CURDIR)/target/arm-pins
# Compiling takes far longer than these tests, even under the emulator.
ARM_QUICK := cargo test --locked --config profile.dev.opt-level=0 --config profile.dev.debug=false --no-default-features --features arrow

ifeq ($(HOST_ARCH),x86_64)
with-debug-build: test-arm
soak: soak-arm
endif

# The pins were written on x86-64. AArch64 reads them and writes its own, which this processor then reads.
test-arm: debug-build ## Check that x86-64 and AArch64 read each other's output
	rm -rf $(ARM_PINS)
	CUTDECK_PIN_IN=$(ARM_PINS) $(ON_ARM) $(ARM_QUICK) --test pinned
	CUTDECK_PIN_IN=$(ARM_PINS) $(CARGO_TEST) --test pinned

# Some of these tests start AArch64 programs, so QEMU must be registered with binfmt_misc, as its Debian package does.
soak-arm: soak-arm-rust soak-arm-hosts soak-arm-java

soak-arm-rust:
	$(ON_ARM) cargo test --locked -p cutdeck -p cutdeck-cli --features fault-injection --no-fail-fast \
		--lib $(addprefix --test ,api pinned faults net metrics fuzz_replay command)

soak-arm-hosts: tarball-aarch64
	tests/platforms/arm_hosts.sh dist/cutdeck-$(VERSION)-linux-aarch64.tar.gz

soak-arm-java:
	$(MAKE) jni ARCHS='$(ALL_ARCHS)'
	java/check-library $(call jni_libraries,aarch64)
	root=$$(tools/arm-jdk); QEMU_LD_PREFIX=$$root $(MVN) test --projects wrapper -Djvm=$$root/jdk/bin/java

soak: soak-portable soak-macos
soak-portable:
	CUTDECK_PORTABLE=1 $(CARGO_TEST)

# Linking the command or the shared library would take Apple's frameworks.
soak-macos:
	packaging/for-target aarch64-apple-darwin cargo clippy --locked -p cutdeck -p cutdeck-cli --features cutdeck/s3 -- -D warnings
	packaging/for-target aarch64-apple-darwin cargo rustc --locked --lib --crate-type staticlib
