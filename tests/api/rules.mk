.PHONY: options-page soak-model

# Rewrites the table in docs/options.md from src/options/table.rs.
options-page:
	CUTDECK_WRITE_DOCS=1 $(CARGO_TEST) --test api options::the_manual

soak: soak-model

soak-model:
	CUTDECK_MODEL_SEEDS=0..3000 $(CARGO_TEST) --test api model::
