"""The page, the text and the picture that the command gives. Importing this loads no library."""

from fairjax.report.api import Page, dendrogram, html, text, tree_html
