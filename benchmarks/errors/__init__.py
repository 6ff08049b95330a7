"""Generated models with known answers, and the count of how often `post.error` is honest."""
