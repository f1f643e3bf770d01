"""The stages wired together, a module for each command. Heavy libraries are imported only where they are needed."""
