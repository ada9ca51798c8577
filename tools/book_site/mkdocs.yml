# Zensical's settings. build.py adds the contents.
site_name: agent-lessons
site_description: A runnable course on how LLM agents work, which shows what the model was sent
docs_dir: pages
site_dir: site
theme:
  font: false  # or it would fetch them from Google
  favicon: assets/icon.svg
  logo: assets/icon.svg
  features: [content.code.copy, navigation.footer, navigation.top, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: lucide/moon, name: Switch to the dark theme}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: lucide/sun, name: Switch to the light theme}
plugins: [search, offline]
extra:
  generator: false
  polyfills: [assets/iframe-worker.js]  # with none of this name, it would fetch one
extra_css: [assets/viewer.css, assets/book.css]
extra_javascript: [assets/viewer.js, assets/book.js]
validation:
  invalid_links: true
  invalid_link_anchors: true
  unresolved_references: false  # [doc1] is text
markdown_extensions:
  - attr_list
  - md_in_html
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
