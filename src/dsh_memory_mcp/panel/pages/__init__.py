"""The pages, by subject. Importing a module registers its routes."""
