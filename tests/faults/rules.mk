.PHONY: soak-kills

soak: soak-kills

soak-kills:
	CUTDECK_KILLS=1000 cargo test --locked --workspace --features fault-injection --test faults kills::at_random
