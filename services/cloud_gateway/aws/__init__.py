"""The AWS provider. Imported only when CLOUD_PROVIDER is aws."""
