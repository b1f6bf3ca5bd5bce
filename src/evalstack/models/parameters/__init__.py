"""What a request is sent with beyond the spec's own `params`: a window, a limit on the reply, marks for caching."""
