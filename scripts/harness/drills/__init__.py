"""Incidents and healthy look-alikes, staged with real producers and consumers."""
