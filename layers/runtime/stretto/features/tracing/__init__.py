"""Exports each ended run as OpenTelemetry spans.

A worker marks the run (`marking`), and its end queues a message (`queueing`). For each message, `deliver` has a worker
build the spans (`spans`) and send them (`exporting`), since only a worker has the project's variables and its VPC.
"""
