"""Approvals in Slack, by mail and by signed webhook: the messages, and the routes that take the decisions."""
