"""Study files, search spaces, the outer study, growth studies, storage and workers."""
