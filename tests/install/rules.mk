.PHONY: test-install soak-install

test-install: tarball jni wheel ## Run a shuffle through each way of installing
	tests/install/built.sh $(VERSION)
	tests/install/wheel.sh $(WHEEL) 4.3.0 'local[2]'

soak: soak-install
soak-install: wheel
	tests/install/wheel.sh $(WHEEL) 3.5.10 'local-cluster[1,1,1024]'
	tests/install/wheel.sh $(WHEEL) 4.3.0 'local-cluster[1,1,1024]'
	tests/install/from_git.sh
