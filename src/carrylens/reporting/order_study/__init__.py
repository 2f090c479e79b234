"""The charts of `study --preset order`, and the words that go with them."""
