"""Trees with pointer, bitmasked, dynamic or hash nodes, as ordinary IR over arenas of numbered blocks."""
