package body

var SafeFunctions, SafeOperators, SafeTypes = safeFunctions, safeOperators, safeTypes
