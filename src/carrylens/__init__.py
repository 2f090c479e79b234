"""Train small transformers on addition and test how they carry."""
