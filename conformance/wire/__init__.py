"""Hand-made S3 requests, for what an SDK will not send, and the helpers that the S3 tests share."""
