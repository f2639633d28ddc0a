"""Results as plain blocks, and blocks as terminal text, files and pages."""
