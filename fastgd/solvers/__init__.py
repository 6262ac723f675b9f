"""Plain Python that drives one compiled call per pass. No solver knows where rows live."""
