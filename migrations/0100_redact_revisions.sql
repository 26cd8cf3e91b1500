-- A memory that is released redacted has its past revisions redacted too, so that no copy is kept.
GRANT UPDATE (content, tags, metadata, redactions) ON memory_revisions TO app_user;
