"""`lessons compare`: the same turns through two lessons."""
