"""Finds out, by trying them, which installed clients would reach the proxy."""
