.PHONY: test-install soak-install

test: test-install
test-install: tarball jni
	tests/install/built.sh $(VERSION)

soak: soak-install
soak-install:
	tests/install/from_git.sh
