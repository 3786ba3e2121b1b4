core_parts += {'view': files(
  'align.cpp',
  'align_hints.cpp',
  'column_labels.cpp',
  'concatenate.cpp',
  'dataset_views.cpp',
  'field_views.cpp',
)}
