; Copies cache lines with stores that bypass the cache. The C library's memcpy does so only above a
; size of its own choosing, and otherwise wastes a third of the traffic reading its destination.
define void @streaming_copy(ptr %out, ptr %source, i64 %lines) {
entry:
  br label %loop
loop:
  %line = phi i64 [ 0, %entry ], [ %next, %loop ]
  %from = getelementptr <8 x i64>, ptr %source, i64 %line
  %to = getelementptr <8 x i64>, ptr %out, i64 %line
  %value = load <8 x i64>, ptr %from, align 1
  store <8 x i64> %value, ptr %to, align 64, !nontemporal !0
  %next = add i64 %line, 1
  %more = icmp ult i64 %next, %lines
  br i1 %more, label %loop, label %done
done:
  fence seq_cst
  ret void
}

!0 = !{i32 1}
