"""`joiner plan`: manifests in, nodes out, with no servers."""
