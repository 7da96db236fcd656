"""The main job: its settings, its steps and its output folder."""
