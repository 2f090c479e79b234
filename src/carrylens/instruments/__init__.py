"""One model or one history in, a table out. No instrument knows of seeds, claims or pages."""
