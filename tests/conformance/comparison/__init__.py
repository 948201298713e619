"""A seeded random comparison of EbbDB with a real mongod. README.md describes it."""
