"""Tables and transcripts, and the media that show them: the terminal, Markdown and a page."""

from pathlib import Path

ASSETS = Path(__file__).with_name("assets")  # the templates, styles and scripts of the pages
