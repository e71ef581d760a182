site_name: framewire
site_description: The media layer of a multimodal model server
site_dir: build/site
# The built pages then open from disk, with no server.
use_directory_urls: false

theme:
  name: readthedocs
  highlightjs: false # It would come from another host; Pygments colours the code at build time.
extra_css: [style.css]
markdown_extensions:
  - attr_list
  - codehilite: { guess_lang: false, noclasses: true }
  - toc: { permalink: "#" }

hooks: [docs/hooks.py]
exclude_docs: |
  /hooks.py
  __pycache__/
watch: [src, CHANGELOG.md, CONTRIBUTING.md]

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - Guides:
      - guides/reading.md
      - guides/shots.md
      - guides/training.md
      - guides/sources.md
      - guides/watching.md
      - guides/untrusted-input.md
      - guides/transformers.md
      - guides/models.md
      - guides/batch.md
      - guides/asking.md
      - guides/grading.md
      - guides/cutting.md
      - guides/writing.md
      - guides/streaming.md
      - guides/generating.md
      - guides/server.md
      - guides/cluster.md
      - guides/migrating.md
      - guides/decord.md
      - guides/torchcodec.md
      - guides/lerobot.md
  - Reference:
      - reference/python.md
      - reference/commands.md
      - reference/http.md
      - reference/media.md
      - reference/images.md
      - reference/audio.md
      - reference/subtitles.md
      - reference/formats.md
  - Project:
      - architecture.md
      - benchmarks.md
      - support.md
      - CONTRIBUTING.md
      - CHANGELOG.md
