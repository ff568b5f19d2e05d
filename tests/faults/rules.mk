.PHONY: soak-kills

soak: soak-kills

soak-kills:
	CUTDECK_KILLS=1000 $(CARGO_TEST) --test faults kills::at_random
