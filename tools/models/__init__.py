"""Small models of common architectures, whose recordings are packaged."""
