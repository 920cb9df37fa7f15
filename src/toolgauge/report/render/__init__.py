"""Tables and transcripts, and the media that show them: the terminal, Markdown and a page."""
