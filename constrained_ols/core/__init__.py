"""The mathematics: arrays in, frozen records out."""
