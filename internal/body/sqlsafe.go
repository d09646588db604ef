package body

import "strings"

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// What a read-only query may use. All of it is PostgreSQL's own. A test checks
// the functions and operators against a real server's catalog, and docs/policy.md.
var (
	// These change nothing, and read nothing but their arguments and the clock.
	safeFunctions = setOf(`
		count sum avg min max every bool_and bool_or array_agg string_agg json_agg jsonb_agg json_object_agg jsonb_object_agg
		stddev stddev_pop stddev_samp variance var_pop var_samp corr mode percentile_cont percentile_disc
		row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value nth_value
		abs ceil ceiling floor round trunc sign mod div power sqrt exp ln log width_bucket random
		length char_length octet_length lower upper initcap btrim ltrim rtrim lpad rpad left right substr substring position strpos
		overlay replace translate reverse concat concat_ws format split_part starts_with md5 encode decode
		regexp_match regexp_matches regexp_replace regexp_split_to_array like_escape similar_to_escape
		now age date date_part date_trunc date_bin extract timezone overlaps make_date make_interval to_char to_date to_number to_timestamp
		array_length array_position array_to_string string_to_array cardinality unnest generate_series
		to_json to_jsonb row_to_json json_build_object jsonb_build_object json_build_array jsonb_build_array
		json_array_length jsonb_array_length json_array_elements jsonb_array_elements jsonb_array_elements_text
		json_each jsonb_each jsonb_each_text jsonb_object_keys jsonb_extract_path_text jsonb_typeof jsonb_pretty
		to_tsvector to_tsquery plainto_tsquery ts_rank version current_database pg_typeof pg_size_pretty`)

	safeOperators = setOf(`= <> < <= > >= + - * / % ^ || & | # << >> @ ~ ~* !~ !~* ~~ ~~* !~~ !~~* ^@ -> ->> #> #>> @> <@ && ? ?| ?& @? @@`)

	// A cast to another type may run a domain's check, or a function of its owner's.
	safeTypes = setOf(`
		bool int2 int4 int8 float4 float8 numeric money text varchar bpchar char name bytea bit varbit uuid json jsonb jsonpath
		date time timetz timestamp timestamptz interval inet cidr oid regclass regtype tsvector tsquery`)

	// The kinds of node that do nothing of their own, beyond those that [sqlWalk.inspect] looks into.
	harmlessNodes = setOf(`
		SelectStmt ResTarget CommonTableExpr CTESearchClause CTECycleClause JoinExpr RangeSubselect Alias ColumnDef
		WindowDef GroupingSet GroupingFunc List A_Const Integer Float Boolean String BitString ParamRef A_Star A_Indices
		A_ArrayExpr RowExpr BoolExpr NullTest BooleanTest CaseExpr CaseWhen CoalesceExpr MinMaxExpr SQLValueFunction
		TypeCast CollateClause NamedArgExpr`)
)
