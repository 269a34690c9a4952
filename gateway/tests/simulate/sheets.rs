use crate::{
    NODES, POD_HEADER,
    common::{assert_has, error_of},
    placements, simulate, trace,
};

#[test]
fn a_saved_spreadsheet_reads_as_the_clean_file_does() {
    let saved = [
        "name,cpu_milli,memory_mib,num_gpu,gpu_milli\na,12000,1024,2,1000\nb,9000,1024,1,500\nc,8000,1024,1,500\n",
        "\u{feff}name,cpu_milli,memory_mib,num_gpu,gpu_milli\r\n\"a\",\"12,000\",1024,2,\"1,000\"\r\n,,,,\r\n\r\n\
         b,\"9,000\",1024.0,1,500\r\n c , 8000 ,1024,1,500,,\r\n",
        "sep=;\nPods, May;;;;\n;;;;\nName;CPU_milli;Memory MiB;NUM_GPU;gpu_milli\na;12.000;1.024;2;1000,00\n\
         b;9 000;1024;1;500\nc;8.000;1024;1;500",
        "gpu_milli\tqos\tname\tnum_gpu\tmemory_mib\tcpu_milli\r1000\tLS\ta\t2\t1024\t1.2E+04\r\
         500\tLS\tb\t1\t1024\t9000\r500\tBE\tc\t1\t1024\t8000\r",
    ];
    for pods in saved {
        assert_eq!(placements(&trace(NODES, pods), ""), ["a,big,0|1", "b,,", "c,small,0"], "{pods}");
    }
}

#[test]
fn a_bad_row_is_reported_with_its_line_and_column() {
    let cases = [
        ("b,lots,1,1,500", "line 4, column 2 (cpu_milli): \"lots\" is not a number"),
        ("b,1,-5,1,500", "line 4, column 3 (memory_mib): \"-5\" is negative"),
        ("b,12.000,1,1,500", "line 4, column 2 (cpu_milli): \"12.000\" could hold a decimal mark"),
        ("b,1,1,0.5,500", "line 4, column 4 (num_gpu): \"0.5\" is not a whole number"),
        ("b,1,1,1,2000", "line 4, column 5 (gpu_milli): \"2000\" is above the limit of 1000"),
        ("b,1,1,0,500", "line 4, column 5 (gpu_milli)"),
        ("b,1,1", "line 4, column 4 (num_gpu): \"\" is empty"),
        ("b,1,1,1,500,,20,10", "line 4, column 8 (deletion_time)"),
        ("b,12,000,1,1,500,,0,10", "line 4: 9 cells, but the header has 8"),
        ("Total,1,1,1,500", "line 4, column 1 (name)"),
    ];
    for (row, message) in cases {
        for line_end in ["\n", "\r\n"] {
            let pods = format!("{POD_HEADER}a,1,1,1,500\n\n{row}\n").replace('\n', line_end);
            assert_has(&error_of(&mut simulate(&trace(NODES, &pods), "")), &["pods: ", message]);
        }
    }
}

#[test]
fn a_missing_column_and_a_repeated_node_are_named() {
    let no_share = trace(NODES, "name,cpu_milli,memory_mib,num_gpu\na,1,1,1\n");
    assert_has(&error_of(&mut simulate(&no_share, "")), &["lacks gpu_milli"]);
    let twice = trace(&format!("{NODES}big,1,1,1,T4\n"), POD_HEADER);
    assert_has(&error_of(&mut simulate(&twice, "")), &["line 4, column 1 (sn): \"big\" is listed twice"]);
}
