"""The QEMU guest, and the tests that need a whole machine."""
