"""The gRPC service: jobs, dispatch and lookups."""
