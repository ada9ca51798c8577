"""Commands that work on the record: show, why, blame, replay, compare, watch and test."""
