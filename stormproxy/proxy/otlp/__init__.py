"""Exports a span for each call. The OpenTelemetry SDK is slow to load, so this is imported only for `--otlp`."""
