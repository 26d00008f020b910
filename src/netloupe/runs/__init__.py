"""A trained run on disk: its folder, the migrations of older ones, and its export."""
