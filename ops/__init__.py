"""The op definitions, and the generator that turns them into C++ and documentation."""
