"""The compiled loops. Each finds the leaves that rows reach and adds up their integer codes."""
