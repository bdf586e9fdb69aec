"""From audio to stimulation, and back to something audible."""
